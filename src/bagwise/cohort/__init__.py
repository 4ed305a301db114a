"""Find the populations of instances that follow a cohort's labels, and test them."""
