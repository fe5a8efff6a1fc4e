package port

import (
	"syscall"

	"golang.org/x/sys/unix"
)

// setDeaf has a socket ignore what arrives, by demanding a TTL that ordinary
// packets do not have, or undoes that. It reports whether it could.
func setDeaf(socket syscall.Conn, deaf bool) (ok bool) {
	ttl := 0
	if deaf {
		ttl = 255
	}
	raw, err := socket.SyscallConn()
	return err == nil && raw.Control(func(fd uintptr) {
		_ = unix.SetsockoptInt(int(fd), unix.IPPROTO_IPV6, unix.IPV6_MINHOPCOUNT, ttl) // it may be for IPv4 alone
		err = unix.SetsockoptInt(int(fd), unix.IPPROTO_IP, unix.IP_MINTTL, ttl)
	}) == nil && err == nil
}
