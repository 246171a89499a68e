package main

// These take the process over while it loads, if it was started to be one of theirs.
import (
	_ "github.com/coracle/coracle/internal/cluster/early"
	_ "github.com/coracle/coracle/internal/runtime/container/initproc"
)
