"""Drop-ins for other libraries. Import the module that you need: each loads only its own."""
