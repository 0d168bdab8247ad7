package topology

import (
	"errors"
	"math/rand/v2"
	"net"
	"strconv"
)

const (
	host = "127.0.0.1"
	// peerOffset leads from a server's port to the one for its peers. Redis 6.2 allows no other.
	peerOffset = 10000
	// Both ports lie below the ephemeral range, where any outgoing connection could take a killed server's.
	firstPort, portCount = 10000, 10000
)

// port is a TCP port, and the one for peers above it.
type port struct {
	number int
	// claim is the UDP port of the same number. Holding it keeps other topologies,
	// in any process, off the TCP port while its server is down.
	claim net.PacketConn
}

func loopback(number int) string { return net.JoinHostPort(host, strconv.Itoa(number)) }

func reservePort() (port, error) {
	for range 100 {
		number := firstPort + rand.IntN(portCount)
		claim, err := net.ListenPacket("udp", loopback(number))
		if err != nil {
			continue
		}
		if free(number) && free(number+peerOffset) {
			return port{number, claim}, nil
		}
		_ = claim.Close()
	}
	return port{}, errors.New("found no free port on loopback")
}

func free(number int) bool {
	listener, err := net.Listen("tcp", loopback(number))
	return err == nil && listener.Close() == nil
}

func (p port) release() { _ = p.claim.Close() }
