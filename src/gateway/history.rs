//! Keeps a gateway's failures and its servers' last output in the history.
