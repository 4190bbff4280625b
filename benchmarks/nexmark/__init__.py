"""The Nexmark queries: an auction site's people, auctions and bids."""
