package sandbox

import (
	"net"
	"runtime"
	"strconv"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestAFreePortIsUsableAndNotGivenAgain(t *testing.T) {
	port, err := FreePort()
	require.NoError(t, err)
	runtime.GC()
	require.Error(t, reserve(port))
	listener, err := net.Listen("tcp", "127.0.0.1:"+strconv.Itoa(port))
	require.NoError(t, err)
	require.NoError(t, listener.Close())
}

func TestAPortWithAListenerIsNotReserved(t *testing.T) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	require.Error(t, reserve(listener.Addr().(*net.TCPAddr).Port))
	require.NoError(t, listener.Close())
}
