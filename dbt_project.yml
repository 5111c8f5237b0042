name: sqlnb
config-version: 2
require-dbt-version: ">=1.10.5"
macro-paths: [dbt/macros]
test-paths: []  # The directory tests/ is pytest's.
