"""Images, labels and foreign features, as users keep them."""
