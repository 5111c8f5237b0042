name: penguins
profile: penguins
config-version: 2
models:
  penguins:
    +materialized: table
