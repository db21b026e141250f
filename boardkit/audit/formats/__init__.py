"""One module for each way of writing a report. Board text stays inert in all of them."""
