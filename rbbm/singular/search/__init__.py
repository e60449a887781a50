"""The search for a proof. It only proposes steps; ``proof`` decides what follows from them."""
