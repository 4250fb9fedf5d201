// The Vercel AI SDK's part in test_frameworks.py. Arguments: the base URL, the API and `store`.
import { createOpenAI } from "@ai-sdk/openai";
import { Output, stepCountIs, streamText, tool } from "ai";
import { z } from "zod";

const [baseURL, api, store] = process.argv.slice(-3);
const result = streamText({
  model: createOpenAI({ baseURL, apiKey: "none" })[api]("my-model"),
  providerOptions: store === "false" ? { openai: { store: false } } : {},
  prompt: "What is the weather in Paris?",
  tools: {
    get_weather: tool({
      inputSchema: z.object({ city: z.string() }),
      execute: async ({ city }) => `Sunny in ${city}.`,
    }),
  },
  output: Output.object({ schema: z.object({ city: z.string(), sky: z.string() }) }),
  stopWhen: stepCountIs(2),
  maxRetries: 0,
  onError() {}, // The loop below reports errors.
});

const seen = { reasoning: "", errors: [] };
for await (const part of result.fullStream) {
  if (part.type === "reasoning-delta") seen.reasoning += part.text;
  if (part.type === "error") seen.errors.push(part.error.message);
}
if (seen.errors.length === 0) seen.report = await result.output;
console.log(JSON.stringify(seen));
