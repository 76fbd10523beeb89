package stored

func (f *File) Mapped() bool { return f.mapped != nil }
