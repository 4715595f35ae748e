"""GridWorld observed through MNIST digits, and the files that hold them."""
