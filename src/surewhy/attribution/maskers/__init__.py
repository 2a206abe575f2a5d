"""What "absent" means for each kind of input. A masker renders masks and knows no statistics."""
