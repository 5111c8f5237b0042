{{ sqlnb.evaluate(ref('species_model'), ref('holdout')) }}
