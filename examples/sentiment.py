"""Which words make a sentiment model read a review as it does. It downloads DistilBERT."""

from transformers import pipeline

import surewhy as sw

classifier = pipeline("text-classification", "distilbert/distilbert-base-uncased-finetuned-sst-2-english")
review = "The plot is thin, but the cast is so charming that I did not mind."

# This model's probabilities sit at 0 or 1, so its log-odds tell words apart better.
result = sw.explain(classifier, review, link="logit", budget=200)
print(result[0])
print(f"Half widths of 0.3 would take about {result[0].samples_to_go(0.3)} more calls.")
sw.plot.text(result[0]).figure.savefig("sentiment.png", dpi=90)
