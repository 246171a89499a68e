// Package network holds no code of its own. Its tests put the packages below it
// together in network namespaces, and check what the kernel does with real packets.
package network
