//go:build !linux

package port

import "syscall"

// setDeaf reports that a socket cannot be made to ignore what arrives.
func setDeaf(syscall.Conn, bool) bool { return false }
