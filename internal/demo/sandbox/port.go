package sandbox

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"sync"
	"syscall"
)

// Below the ephemeral ports of Linux and macOS, so that no outgoing connection takes one.
const (
	firstPort = 20000
	portCount = 10000
)

// reservations keeps the sockets of FreePort from being collected, and so closed.
var reservations sync.Map

// FreePort returns an unused TCP port on 127.0.0.1. While this process lives,
// FreePort gives that port to nobody else, here or in another process.
func FreePort() (port int, err error) {
	for range 200 {
		port = firstPort + rand.IntN(portCount)
		if err = reserve(port); err == nil {
			return port, nil
		}
	}
	return 0, fmt.Errorf("find a free port from %d to %d: %w", firstPort, firstPort+portCount-1, err)
}

// reserve holds the UDP port of the same number: a machine-wide lock that
// leaves the TCP port free and ends with the process.
func reserve(port int) error {
	loopback := net.IPv4(127, 0, 0, 1)
	lock, err := net.ListenUDP("udp", &net.UDPAddr{IP: loopback, Port: port})
	if err != nil {
		return err
	}
	// A trial listener would live on in any child forked at that moment.
	if conn, err := net.DialTCP("tcp", nil, &net.TCPAddr{IP: loopback, Port: port}); err == nil {
		return errors.Join(syscall.EADDRINUSE, conn.Close(), lock.Close())
	}
	reservations.Store(port, lock)
	return nil
}
