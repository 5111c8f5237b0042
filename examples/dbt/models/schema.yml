version: 2

sources:
  - name: field
    schema: "{{ target.schema }}"
    tables:
      - name: penguins  # the Palmer penguins, with a column `id`

models:
  - name: metrics
    data_tests:
      - sqlnb.minimum_accuracy:
          arguments: {minimum: 0.9}
  - name: drift
    data_tests:
      - sqlnb.maximum_drift:
          arguments: {maximum: 0.25}
