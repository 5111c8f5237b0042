{{ sqlnb.drift(ref('species_model'), ref('holdout')) }}
