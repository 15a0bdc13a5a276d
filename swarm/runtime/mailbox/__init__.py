"""What a thread has accepted is saved first, and then served by whichever process is free."""
