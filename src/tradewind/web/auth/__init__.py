"""Finding out who is calling: passwords, tokens, browser logins and single sign-on."""
