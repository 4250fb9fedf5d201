from sse_events.bench import _encoding


def test_every_formatter_writes_the_same_events():
    for race in _encoding.races():
        assert set(race.contenders) == {"encode", "f-string", *_encoding.PEERS}
        assert not race.check(race.chunks[1:])
        for name, write in race.contenders.items():
            assert race.check(list(write(race.chunks))), name
