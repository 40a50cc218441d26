"""The compiled code. It takes raw addresses and checks nothing but indices: `program` does that."""
