SELECT * FROM {{ source('field', 'penguins') }} WHERE id % 4 <> 0
