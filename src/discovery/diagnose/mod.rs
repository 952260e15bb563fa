//! Turns an observed fault into a failure with a cause and a fix.
