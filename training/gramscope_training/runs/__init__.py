"""What `gramscope train` leaves behind."""
