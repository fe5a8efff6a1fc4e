// Package freeport finds ports for programs that are yet to start.
package freeport

import (
	"fmt"
	"math/rand/v2"
	"net"
	"strconv"
)

// Claim returns a loopback address that nothing listens on, and that stays the
// caller's own until release. The port is below those that the system hands
// out by itself, and a UDP socket of that number keeps other callers off it.
func Claim() (addr string, release func(), err error) {
	const lowest, firstEphemeral = 20000, 32768
	for range 1000 {
		addr := "127.0.0.1:" + strconv.Itoa(lowest+rand.IntN(firstEphemeral-lowest))
		claim, err := net.ListenPacket("udp", addr)
		if err != nil {
			continue
		}
		if l, err := net.Listen("tcp", addr); err == nil && l.Close() == nil {
			return addr, func() { claim.Close() }, nil
		}
		claim.Close()
	}
	return "", nil, fmt.Errorf("no port from %d to %d is free", lowest, firstEphemeral-1)
}
