"""Methods that classify bags and recognise a class never seen in training."""
