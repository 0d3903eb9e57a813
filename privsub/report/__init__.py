"""What an audit or a certificate says: typed records, the verdict, text and HTML."""
