//! What rollcall knows of each agent client, and how it installs itself into one.
