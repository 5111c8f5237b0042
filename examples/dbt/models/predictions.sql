{{ sqlnb.predict(ref('species_model'), ref('holdout'), probabilities=true, reasons=2) }}
