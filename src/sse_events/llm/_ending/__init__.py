"""How a response ends: the judge, outcomes, finish reasons and reported errors."""
