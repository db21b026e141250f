"""What a person is shown. Board text stays inert in every form of it."""
