package live

import (
	"github.com/spokelet/spokelet/internal/platform/kube"
	"github.com/spokelet/spokelet/pkg/work/object"
)

// Latest holds the latest whole state that a watch has seen of one object, even
// once the object is deleted. It spares rules a request for each change, and
// shows that a Job finished before it was deleted.
type Latest struct {
	cluster *Cluster
	// The Cluster's lock guards these.
	users int
	whole *Object
}

// Get returns the whole object, or nil if none has been seen. A nil Latest has seen none.
func (l *Latest) Get() *Object {
	if l == nil {
		return nil
	}
	l.cluster.mu.Lock()
	defer l.cluster.mu.Unlock()
	return l.whole
}

func (c *Cluster) acquireLatest(key watchKey) *Latest {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.contents[key] == nil {
		c.contents[key] = &Latest{cluster: c}
	}
	c.contents[key].users++
	return c.contents[key]
}

func (c *Cluster) releaseLatest(key watchKey) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.contents[key].users--; c.contents[key].users == 0 {
		delete(c.contents, key)
	}
}

// keepContent sees each object before a watch reduces it to its summary.
func (c *Cluster) keepContent(api kube.API, obj *Object) {
	if obj.content == nil || object.OnlyData(api) {
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	latest := c.contents[watchKey{api, obj.Namespace, obj.Name}]
	if latest != nil && !kube.Newer(latest.whole.Version(), obj.Version()) {
		latest.whole = obj
	}
}
