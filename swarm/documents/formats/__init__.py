"""A reader for each family of formats. They run only in a worker process, and `detect` chooses among them."""
