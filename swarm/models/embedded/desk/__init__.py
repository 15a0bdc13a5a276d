"""What only a service desk needs: who the user is, and which of its services they want."""
