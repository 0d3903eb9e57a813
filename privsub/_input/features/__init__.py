"""Reading released data as an attacker would: by what it means, whatever holds it."""
