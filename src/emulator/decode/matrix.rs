//! Tensor-core instructions: `mma`, `wmma`, and the loads and stores of their fragments.

use super::lowering::Lowering;
use super::memory::Location;
use super::operands::Value;
use crate::base::AccessKind;
use crate::emulator::arithmetic::{Fragment, Integer, Operation, Part, TileMove, Type};
use crate::emulator::lanes::{Slot, truth};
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
    pub fn fragment_rows(&mut self, operand: &Operand, ty: Type) -> Option<Vec<Slot>> {
        let values: Vec<Value> = operand.elements().iter().map(|part| self.read(part, ty)).collect::<Option<_>>()?;
        Some(values.iter().flat_map(|value| value[..ty.rows()].to_vec()).collect())
    }

    pub fn fragment_results(&mut self, ty: Type) -> Option<Vec<Slot>> {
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
        self.compute_across_lanes(Operation::MatrixProduct { result, operands, saturate }, &results, &sources)
    }

    /// `wmma.load` and `wmma.store`: a word at a time where its elements are neighbours in memory, or else an element.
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
        let ty = if by_rows && ty.bits < 32 && matches!(which, "a" | "b") { Type::B32 } else { ty };
        // Each access lies a fixed number of rows and columns from the lane's first.
        let position = |lane: u32, element: u32| match fragment.place(lane, element) {
            (row, column) if by_rows => [row, column],
            (row, column) => [column, row],
        };
        let (size, times) =
            (self.literal(fragment.ty.bytes().into()), |part| Operation::Multiply { part, ty: Type::B32, adds: true });
        let [down, across] = [0, 1].map(|axis| self.by_lane(|lane| position(lane, 0)[axis]));
        let index = self.derive(times(Part::Low), &[down, stride, across])?;
        let start = self.derive(times(Part::Wide), &[index, size, matrix.base])?;
        let (mut bases, mut places) = (vec![(0, start)], vec![]);
        for element in (0..fragment.per_lane()).step_by((ty.bits / fragment.ty.bits) as usize) {
            let [down, across] = position(0, element);
            if bases.iter().all(|base| base.0 != down) {
                let bytes = self.derive_with(times(Part::Wide), stride, (down * fragment.ty.bytes()).into())?;
                bases.push((down, self.derive(Operation::Integer(Integer::Add, Type::B64), &[start, bytes])?));
            }
            let base = bases.iter().find(|base| base.0 == down)?.1;
            let offset = matrix.offset.wrapping_add((across * fragment.ty.bytes()).into());
            places.push(Location { base, offset, ..matrix.clone() });
        }
        if kind == AccessKind::Load { self.load_fragment(ty, &places) } else { self.store_fragment(fragment, &places) }
    }

    fn load_fragment(&mut self, ty: Type, places: &[Location]) -> Option<()> {
        let mut parts = vec![];
        for place in places {
            let part = self.temporary();
            self.emit_access(place, place.access(AccessKind::Load, ty.bytes(), 1), &part[..ty.rows()], &[])?;
            parts.push(part);
        }
        let words: Vec<Slot> = match ty.bits {
            64 => parts.into_flattened(),
            bits => {
                parts.chunks(32 / bits as usize).map(|parts| self.join_parts(parts, bits)).collect::<Option<_>>()?
            }
        };
        let results = self.fragment_results(ty)?;
        self.copy(&results, &words.into_iter().cycle().take(results.len()).collect::<Vec<_>>());
        Some(())
    }

    fn store_fragment(&mut self, fragment: Fragment, places: &[Location]) -> Option<()> {
        let ty = fragment.ty;
        let words = self.fragment_rows(self.operand(1)?, ty).filter(|rows| rows.len() == fragment.words())?;
        places.iter().zip(0..).try_for_each(|(place, element)| {
            let (word, shift) = ((element * ty.bits / 32) as usize, element * ty.bits % 32);
            let data = if ty.bits == 64 { [words[word], words[word + 1]] } else { self.part_of(words[word], shift)? };
            self.emit_access(place, place.access(AccessKind::Store, ty.bytes(), 1), &[], &data[..ty.rows()])
        })
    }

    /// `ldmatrix`, `stmatrix` and `movmatrix`: 8×8 tiles of 16-bit elements, a row of memory for each lane.
    fn move_tiles(&mut self, opcode: &str) -> Option<()> {
        let transposed = self.take("trans");
        let moved = |how, tiles: u32| Operation::MoveTiles { how, tiles: tiles as usize, transposed };
        if opcode == "movmatrix" {
            let (result, source) = (self.result()?, self.source(1, Type::B32)?);
            return self.compute_across_lanes(moved(TileMove::InRegisters, 1), &result[..1], &source[..1]);
        }
        let (tiles, space) = (self.take_one_of(&[("x1", 1), ("x2", 2), ("x4", 4)])?, self.take_space());
        let memory = self.place(self.operand((opcode == "ldmatrix").into())?, space)?;
        let (has_row, words) = (self.by_lane(|lane| truth(lane < 8 * tiles)), [(); 4].map(|()| self.new_row()));
        if opcode == "ldmatrix" {
            self.only_where(has_row, |this| {
                this.emit_access(&memory, memory.access(AccessKind::Load, 4, 4), &words, &[])
            })?;
            let results = self.fragment_results(Type::B32).filter(|rows| rows.len() == tiles as usize)?;
            return self.compute_across_lanes(moved(TileMove::FromRows, tiles), &results, &words);
        }
        let sources = self.fragment_rows(self.operand(1)?, Type::B32).filter(|rows| rows.len() == tiles as usize)?;
        self.compute_across_lanes(moved(TileMove::ToRows, tiles), &words, &sources)?;
        self.only_where(has_row, |this| this.emit_access(&memory, memory.access(AccessKind::Store, 4, 4), &[], &words))
    }
}
