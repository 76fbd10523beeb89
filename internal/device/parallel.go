package device

import (
	"cmp"
	"context"
	"runtime"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/yatbox/yatbox/yat/backend"
)

// Each calls work(0) to work(n-1), as many at once as suits the device. It returns the first error or panic, or the
// error of ctx, once all have stopped.
func (d *Device) Each(ctx context.Context, n int, work func(i int) error) error {
	return each(ctx, n, d.Parallel, work)
}

func each(ctx context.Context, n, limit int, work func(i int) error) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(limit)
	one := func(i int) error {
		if err := ctx.Err(); err != nil {
			return err
		}
		return guard(func() error { return work(i) })
	}
	if n == 1 { // A goroutine would wake another core, which costs as much as a small program.
		return cmp.Or(one(0), group.Wait())
	}
	for i := range n {
		group.Go(func() error { return one(i) })
	}
	return group.Wait()
}

// A Team is the devices that train one model: a GPU, or several backends that
// divide the CPU's cores. Handing small operations between threads wastes a
// third of XLA's time, and a backend with a core to itself does none of that.
type Team []*Device

// OpenTeam starts at most the given number of devices, with TF32 allowed.
func OpenTeam(name backend.Name, most int) (Team, error) {
	const mostClients = 4 // Each XLA client compiles for itself, which takes 250 MB.
	cores := runtime.GOMAXPROCS(0)
	size := min(most, cores, mostClients)
	options := backend.Options{Training: true, TF32: true, Threads: cores / size}
	first, err := Open(name, options)
	if err != nil {
		return nil, err
	}
	switch {
	case !first.OnHost():
		return Team{first}, nil
	case !first.Compiles:
		// The Go backend splits a sum by how many cores are idle at the time, so only calls that keep to one
		// core can be repeated exactly. Such calls can share one backend.
		first.Finalize()
		shared, err := Open(first.Kind, backend.Options{Threads: 1})
		if err != nil {
			return nil, err
		}
		return slices.Repeat(Team{shared}, min(most, cores)), nil
	}
	team := Team{first}
	for len(team) < size {
		member, err := Open(first.Kind, options)
		if err != nil {
			team.Close()
			return nil, err
		}
		team = append(team, member)
	}
	return team, nil
}

// Each calls work for every member at once, and waits for all.
func (t Team) Each(work func(member int, d *Device) error) error {
	return each(context.Background(), len(t), len(t), func(member int) error { return work(member, t[member]) })
}

// Close releases every member.
func (t Team) Close() {
	for _, d := range slices.Compact(slices.Clone(t)) {
		d.Finalize()
	}
}

// Local returns arrays as inputs for d, with copies of the float32 ones that
// another member of its team holds. Release frees the copies.
func (d *Device) Local(arrays ...Array) (local []Array, release func()) {
	var copies []Array
	for _, a := range arrays {
		if a.err == nil && a.device != d {
			a = d.copyOf(a)
			copies = append(copies, a)
		}
		local = append(local, a)
	}
	return local, func() { Release(copies...) }
}

// copyOf reads in place, as a team of several is on a CPU.
func (d *Device) copyOf(a Array) Array {
	values, err := a.buffers[0].Data()
	if err != nil {
		return Array{err: err}
	}
	defer runtime.KeepAlive(a)
	return Upload(d, values.([]float32), a.Shape()...)
}
