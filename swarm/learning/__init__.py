"""Training the fast router on cases, labelled threads and examples."""
