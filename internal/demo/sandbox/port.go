package sandbox

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"sync"
	"syscall"
)

// These ports are below the ephemeral ports of Linux and macOS, so no outgoing connection takes one.
const (
	firstPort = 20000
	portCount = 10000
)

// reservations holds the sockets that reserve opens, because the garbage collector would close them.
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

// reserve binds the UDP port with the same number. That works as a machine-wide
// lock, which leaves the TCP port free and is released when the process ends.
func reserve(port int) error {
	loopback := net.IPv4(127, 0, 0, 1)
	lock, err := net.ListenUDP("udp", &net.UDPAddr{IP: loopback, Port: port})
	if err != nil {
		return err
	}
	// Test the TCP port by connecting to it. A child that is forked just now would inherit a listener, and keep it.
	if conn, err := net.DialTCP("tcp", nil, &net.TCPAddr{IP: loopback, Port: port}); err == nil {
		return errors.Join(syscall.EADDRINUSE, conn.Close(), lock.Close())
	}
	reservations.Store(port, lock)
	return nil
}
