"""The one loop: every input proposes masks, the model is called on packed batches, finished inputs retire."""
