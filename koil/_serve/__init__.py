"""A model that stays in use: `koil serve`, and what `koil stream` shares with it.

`messages` are read, and `answers` acts on them. A `keeper` writes them in the `journal`
first and saves the model at times; a `scribe` does so for `koil score --observe`; a
`follower` only scores. `server`, `connection`, `guard`, `app` and `openapi` are the
HTTP side. `monitoring` has the log and metrics.
"""
