//! Tensor-core instructions: `mma`, `wmma`, and the loads and stores of their fragments.

use super::fragment::{Fragment, product_sources};
use super::lowering::Lowering;
use super::memory::Location;
use super::operands::Value;
use super::real::Format;
use super::types::Type;
use crate::base::AccessKind;
use crate::emulator::code::{Flow, Gathering, Sources};
use crate::emulator::lanes::{Row, Slot, WARP};
use crate::ptx::{Operand, matrix_shape};

impl Lowering<'_, '_> {
    pub fn matrix(&mut self, opcode: &str) -> Option<()> {
        self.take_any(&["sync"])?;
        self.take("aligned");
        let shape = self.take_by(matrix_shape)?;
        self.gather_warp();
        match (opcode, self.take_any(&["load", "store", "mma"])) {
            ("wmma", Some("load")) => self.move_fragment(shape, AccessKind::Load),
            ("wmma", Some("store")) => self.move_fragment(shape, AccessKind::Store),
            ("wmma" | "mma", _) => self.multiply_matrices(shape),
            _ if shape == [8, 8, 8] && self.take("b16") => self.move_tiles(opcode),
            _ => None,
        }?;
        self.gather_warp();
        Some(())
    }

    /// The rows of a fragment's operand, whose registers are as wide as `ty`, or a word if that is narrower.
    fn fragment_rows(&mut self, operand: &Operand, ty: Type) -> Option<Vec<Slot>> {
        let values: Vec<Value> = operand.elements().iter().map(|part| self.read(part, ty)).collect::<Option<_>>()?;
        Some(values.iter().flat_map(|value| value[..ty.rows()].to_vec()).collect())
    }

    fn fragment_results(&mut self, ty: Type) -> Option<Vec<Slot>> {
        let values: Vec<Value> =
            self.operand(0)?.elements().iter().map(|part| self.target(part)).collect::<Option<_>>()?;
        Some(values.iter().flat_map(|value| value[..ty.rows()].to_vec()).collect())
    }

    fn multiply_matrices(&mut self, [m, n, k]: [u32; 3]) -> Option<()> {
        // Fragments are the same here whichever way their matrices lay in memory.
        self.words.retain(|word| !["row", "col", "rn"].contains(word));
        let saturate = self.take("satfinite");
        let half = Type::named("f16")?;
        let [d, a, b, c] = match std::iter::from_fn(|| self.take_type()).collect::<Vec<_>>()[..] {
            [d, c] => [d, half, half, c],
            [d, a, b, c] => [d, a, b, c],
            _ => return None,
        };
        let result = Fragment::accumulator(d, m, n)?;
        let operands = [Fragment::factor(a, m, k)?, Fragment::factor(b, n, k)?, Fragment::accumulator(c, m, n)?];
        let mut sources = vec![];
        for (fragment, index) in operands.into_iter().zip(1..) {
            sources.extend_from_slice(self.fragment_rows(self.operand(index)?, fragment.ty)?.get(..fragment.words())?);
        }
        let results = self.fragment_results(d).filter(|rows| rows.len() == result.words())?;
        let ([read_a, read_b, read_c], write) = (operands.map(Fragment::reader), result.writer(saturate));
        let (b_start, c_start) = (operands[0].words(), operands[0].words() + operands[1].words());
        let is_double = d.format() == Some(Format::F64);
        let flow = self.gathering(move || product_sources(result, operands));
        self.compute(&results, &sources, flow, move |registers, instruction| {
            let slots = &instruction.sources;
            let (a, b) = (read_a(registers, slots), read_b(registers, &slots[b_start..]));
            let mut sums = read_c(registers, &slots[c_start..]);
            for (sums, a) in sums.chunks_mut(n as usize).zip(a.chunks(k as usize)) {
                for (sum, b) in sums.iter_mut().zip(b.chunks(k as usize)) {
                    *sum = a
                        .iter()
                        .zip(b)
                        .fold(*sum, |sum, (a, b)| if is_double { a.mul_add(*b, sum) } else { a * b + sum });
                }
            }
            write(registers, &instruction.results, &sums);
        });
        Some(())
    }

    /// `wmma.load` and `wmma.store`, an element at a time.
    fn move_fragment(&mut self, [m, n, k]: [u32; 3], kind: AccessKind) -> Option<()> {
        let (which, by_rows) = (self.take_any(&["a", "b", "c", "d"])?, self.take_any(&["row", "col"])? == "row");
        let (space, ty) = (self.take_space(), self.take_type().filter(|ty| ty.bits >= 8)?);
        let (fragment, by_rows) = match which {
            "a" => (Fragment::factor(ty, m, k)?, by_rows),
            "b" => (Fragment::factor(ty, n, k)?, !by_rows),
            _ => (Fragment::accumulator(ty, m, n)?, by_rows),
        };
        let matrix = self.place(self.operand((kind == AccessKind::Load).into())?, space)?;
        let dense = Operand::Integer(if by_rows { fragment.columns } else { fragment.rows }.into());
        let stride = self.read(self.operand(2).unwrap_or(&dense), Type::B32)?;
        let place = |this: &mut Self, element: u32| {
            let position = this.by_lane(|lane| match fragment.place(lane, element) {
                (row, column) if by_rows => row << 16 | column,
                (row, column) => column << 16 | row,
            });
            let base = this.derive(&[matrix.base, stride, position], move |base: u64, stride: u32, position: u32| {
                let index = u64::from(position >> 16) * u64::from(stride) + u64::from(position & 0xFFFF);
                base.wrapping_add(index * u64::from(ty.bytes()))
            });
            Location { base, ..matrix.clone() }
        };
        if kind == AccessKind::Load {
            self.load_fragment(fragment, place)
        } else {
            self.store_fragment(fragment, place)
        }
    }

    fn load_fragment(&mut self, fragment: Fragment, place: impl Fn(&mut Self, u32) -> Location) -> Option<()> {
        let ty = fragment.ty;
        let mut parts = vec![];
        for element in 0..fragment.per_lane() {
            let (place, part) = (place(self, element), self.temporary());
            self.emit_access(&place, place.access(AccessKind::Load, ty.bytes(), 1), &part[..ty.rows()], &[])?;
            parts.push(part);
        }
        let words: Vec<Slot> = match ty.bits {
            64 => parts.into_flattened(),
            bits => parts.chunks(32 / bits as usize).map(|parts| self.join_parts(parts, bits)).collect(),
        };
        let results = self.fragment_results(ty)?;
        self.copy(&results, &words.into_iter().cycle().take(results.len()).collect::<Vec<_>>());
        Some(())
    }

    fn store_fragment(&mut self, fragment: Fragment, place: impl Fn(&mut Self, u32) -> Location) -> Option<()> {
        let ty = fragment.ty;
        let words = self.fragment_rows(self.operand(1)?, ty).filter(|rows| rows.len() == fragment.words())?;
        (0..fragment.per_lane()).try_for_each(|element| {
            let (word, shift) = ((element * ty.bits / 32) as usize, element * ty.bits % 32);
            let data = if ty.bits == 64 { [words[word], words[word + 1]] } else { self.part_of(words[word], shift) };
            let place = place(self, element);
            self.emit_access(&place, place.access(AccessKind::Store, ty.bytes(), 1), &[], &data[..ty.rows()])
        })
    }

    /// `ldmatrix`, `stmatrix` and `movmatrix`: 8×8 tiles of 16-bit elements, a row of memory for each lane.
    fn move_tiles(&mut self, opcode: &str) -> Option<()> {
        let transposed = self.take("trans");
        // Where a lane's two elements of a tile lie in it.
        let place = move |lane: usize, half: usize| {
            let (row, column) = (lane / 4, lane % 4 * 2 + half);
            if transposed { (column, row) } else { (row, column) }
        };
        if opcode == "movmatrix" {
            let (result, source) = (self.result()?, self.source(1, Type::B32)?);
            self.shuffle_halves(&result[..1], &source[..1], move |_, lane, half| {
                let (row, column) = place(lane, half);
                (0, 4 * row + column / 2, column % 2)
            });
            return Some(());
        }
        let (tiles, space) = (self.take_one_of(&[("x1", 1), ("x2", 2), ("x4", 4)])?, self.take_space());
        let memory = self.place(self.operand((opcode == "ldmatrix").into())?, space)?;
        let (has_row, words) = (self.by_lane(|lane| (lane < 8 * tiles).into()), [(); 4].map(|()| self.new_row()));
        if opcode == "ldmatrix" {
            self.only_where(has_row, |this| {
                this.emit_access(&memory, memory.access(AccessKind::Load, 4, 4), &words, &[])
            })?;
            let results = self.fragment_results(Type::B32).filter(|rows| rows.len() == tiles as usize)?;
            self.shuffle_halves(&results, &words, move |tile, lane, half| {
                let (row, column) = place(lane, half);
                (column / 2, 8 * tile + row, column % 2)
            });
            return Some(());
        }
        let sources = self.fragment_rows(self.operand(1)?, Type::B32).filter(|rows| rows.len() == tiles as usize)?;
        self.shuffle_halves(&words, &sources, move |word, lane, half| {
            let (row, column) = place(lane % 8 * 4 + word, half);
            (lane / 8 % tiles as usize, 4 * row + column / 2, column % 2)
        });
        self.only_where(has_row, |this| this.emit_access(&memory, memory.access(AccessKind::Store, 4, 4), &[], &words))
    }

    fn gathering(&mut self, sources: impl FnOnce() -> Vec<[Vec<Sources>; WARP]> + Send + 'static) -> Flow {
        let gatherings = &mut self.builder.kernel.gatherings;
        gatherings.push(Gathering::new(Box::new(sources)));
        Flow::Warp(gatherings.len() - 1)
    }

    /// Fills each half of each lane of each result from the source, lane and half that `origin` names.
    fn shuffle_halves(
        &mut self,
        results: &[Slot],
        sources: &[Slot],
        origin: impl Fn(usize, usize, usize) -> (usize, usize, usize) + Copy + Send + 'static,
    ) {
        let rows = results.len();
        let flow = self.gathering(move || {
            let word =
                |row, lane| (0..2).map(|half| origin(row, lane, half)).map(|from| vec![(from.0, from.1)]).collect();
            (0..rows).map(|row| std::array::from_fn(|lane| word(row, lane))).collect()
        });
        self.compute(results, sources, flow, move |registers, instruction| {
            let sources: Vec<Row> = instruction.sources.iter().map(|&slot| *registers.get(slot)).collect();
            for (index, &slot) in instruction.results.iter().enumerate() {
                let take = |lane, half| {
                    let (source, lane, half) = origin(index, lane, half);
                    sources[source][lane] >> (16 * half) & 0xFFFF
                };
                registers.set(slot, &Row::from_fn(|lane| take(lane, 0) | take(lane, 1) << 16));
            }
        });
    }
}
