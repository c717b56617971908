#!/bin/sh
# Process 1 of new network, mount, PID and UTS namespaces: it furnishes them,
# and runs its arguments there. Nothing that it changes is seen outside.
set -eu
[ $$ = 1 ] || { echo "this must run as process 1 of its own namespaces" >&2; exit 1; }
state=$SPOKELET_NODE_STATE

mount --make-rprivate /
mount -t proc proc /proc
mount -t tmpfs tmpfs /run
for dir in lib log; do
	mkdir "$state/$dir"
	mount --bind "$state/$dir" /var/$dir
done
# A kubelet sets these for the whole machine, unless it reads that they are set.
for setting in vm/overcommit_memory=1 vm/panic_on_oom=0 kernel/panic=10 kernel/panic_on_oops=1 \
	kernel/keys/root_maxkeys=1000000 kernel/keys/root_maxbytes=25000000; do
	file=$(mktemp -p /run)
	echo "${setting#*=}" >"$file"
	mount --bind "$file" "/proc/sys/${setting%=*}"
done
mount --make-rshared /

# No default route, and no link to the outside.
ip link set lo up
ip link add node0 type bridge
ip addr add 10.99.0.1/24 dev node0
ip addr add 10.99.0.2/24 dev node0
ip link set node0 up
ip route add 10.96.0.0/16 dev node0 src 10.99.0.1
echo 1 >/proc/sys/net/ipv4/ip_forward
echo 1 >/proc/sys/net/bridge/bridge-nf-call-iptables

# Not exec: this shell must stay, to reap the runtime's orphans.
"$@"
exit $?
