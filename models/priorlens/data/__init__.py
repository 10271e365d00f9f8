"""From columns to a least-squares problem: encoding, scaling, row reduction and the objective."""
