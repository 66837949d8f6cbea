//! Lays out AOTriton's `TensorView` and `LazyTensor`, and defines the members of `TensorView` that its library exports.

use std::ffi::{c_int, c_void};
use std::mem::MaybeUninit;

use crate::flash::Tensor;

/// `std::array`, which C++ passes as a struct.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Array<const RANK: usize>([u64; RANK]);

/// `TensorView<0>` has no sizes either.
pub type Scalar = View<0>;

#[repr(C)]
#[derive(Clone, Copy)]
pub struct View<const RANK: usize> {
    pub data: u64,
    /// The default constructor leaves these two unset.
    sizes: MaybeUninit<Array<RANK>>,
    strides: MaybeUninit<Array<RANK>>,
    dtype: i32,
}

impl<const RANK: usize> View<RANK> {
    pub const ABSENT: Self = Self::null(0);

    /// For an argument that the caller must have constructed with its sizes, even if it is empty.
    pub fn required(&self) -> Tensor {
        let (sizes, strides) = (self.sizes().0, self.strides().0);
        let padded = |values: [u64; RANK]| std::array::from_fn(|axis| values.get(axis).copied().unwrap_or(0));
        Tensor {
            data: self.data,
            sizes: padded(sizes),
            strides: padded(strides).map(u64::cast_signed),
            dtype: self.dtype,
        }
    }

    pub fn optional(&self) -> Tensor {
        if self.data == 0 || self.sizes().0.contains(&0) { Tensor::default() } else { self.required() }
    }

    pub extern "C" fn make_default(this: &mut MaybeUninit<Self>) {
        this.write(Self::ABSENT);
    }

    pub extern "C" fn make(
        this: &mut MaybeUninit<Self>,
        data: u64,
        sizes: Array<RANK>,
        strides: Array<RANK>,
        dtype: i32,
    ) {
        this.write(Self { data, sizes: MaybeUninit::new(sizes), strides: MaybeUninit::new(strides), dtype });
    }

    pub const extern "C" fn null(dtype: i32) -> Self {
        Self { data: 0, sizes: MaybeUninit::zeroed(), strides: MaybeUninit::zeroed(), dtype }
    }

    pub extern "C" fn is_present(&self) -> bool {
        self.data != 0
    }

    pub extern "C" fn data(&self) -> u64 {
        self.data
    }

    pub extern "C" fn dtype(&self) -> i32 {
        self.dtype
    }

    pub extern "C" fn sizes(&self) -> Array<RANK> {
        // SAFETY: a caller asks only for those that it has set.
        unsafe { self.sizes.assume_init() }
    }

    pub extern "C" fn strides(&self) -> Array<RANK> {
        // SAFETY: as above.
        unsafe { self.strides.assume_init() }
    }

    pub extern "C" fn size(&self, axis: c_int) -> u64 {
        self.sizes().0.get(axis as usize).copied().unwrap_or(0)
    }

    pub extern "C" fn stride(&self, axis: c_int) -> u64 {
        self.strides().0.get(axis as usize).copied().unwrap_or(0)
    }

    pub extern "C" fn data_address(&self) -> &u64 {
        &self.data
    }

    pub extern "C" fn sizes_address(&self) -> *const u64 {
        self.sizes.as_ptr().cast()
    }

    pub extern "C" fn strides_address(&self) -> *const u64 {
        self.strides.as_ptr().cast()
    }

    pub extern "C" fn stride_address(&self, axis: c_int) -> *const u64 {
        self.strides_address().wrapping_add(axis as usize)
    }
}

/// Work space that the caller supplies.
pub trait Workspace {
    fn acquire(&mut self) -> Tensor;
    fn release(&mut self) {}
}

impl Workspace for View<2> {
    fn acquire(&mut self) -> Tensor {
        self.optional()
    }
}

/// From 0.12 on it may hold an `eager` tensor, and its callbacks get its own address in place of the cookie.
#[repr(C)]
pub struct Lazy<const RANK: usize, const EAGER: usize> {
    cookie: *mut c_void,
    acquire: Option<unsafe extern "C" fn(*mut c_void) -> View<RANK>>,
    dispose: Option<unsafe extern "C" fn(*mut c_void)>,
    eager: [View<RANK>; EAGER],
}

impl<const RANK: usize, const EAGER: usize> Lazy<RANK, EAGER> {
    fn argument(&mut self) -> *mut c_void {
        if EAGER == 0 { self.cookie } else { std::ptr::from_mut(self).cast() }
    }
}

impl<const RANK: usize, const EAGER: usize> Workspace for Lazy<RANK, EAGER> {
    fn acquire(&mut self) -> Tensor {
        let eager = self.eager.iter().copied().find(|view| view.is_present());
        // SAFETY: the caller's own callback.
        let view = eager.or_else(|| self.acquire.map(|acquire| unsafe { acquire(self.argument()) }));
        view.map_or_else(Tensor::default, |view| view.optional())
    }

    fn release(&mut self) {
        if let Some(dispose) = self.dispose.filter(|_| !self.cookie.is_null()) {
            // SAFETY: as above.
            unsafe { dispose(self.argument()) };
            self.cookie = std::ptr::null_mut();
        }
    }
}
