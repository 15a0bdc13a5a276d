"""Finding email addresses, card numbers and phone numbers in a text, in time that is linear in its length."""
