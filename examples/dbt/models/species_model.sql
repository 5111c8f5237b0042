{{ sqlnb.fit(ref('labelled'), target='species', exclude=['id', 'year'], tune=true) }}
