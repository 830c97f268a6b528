//! Bulk copies and reductions, plain and through tensor maps, and `st.async`.
//!
//! Each is a loop of ordinary accesses that are marked with their queue, so that every check applies to them.

use super::atomics::update;
use super::cluster::of_words;
use super::lowering::Lowering;
use super::memory::Location;
use super::operands::Value;
use crate::base::{AccessKind, DType, Space};
use crate::emulator::arithmetic::{Format, Integer, Logic, Mode, Operation, Relation, Type};
use crate::emulator::code::{Direction, MemoryOp, Misuse, Op, Piece, Queue, Strength, TensorStep};
use crate::emulator::lanes::Slot;
use crate::ptx::Operand;

const REDUCTIONS: [&str; 8] = ["add", "min", "max", "inc", "dec", "and", "or", "xor"];

/// The element types that a reduction through a tensor map may meet, with their names in PTX.
const REDUCED_TYPES: [(DType, &str); 8] = [
    (DType::F32, "f32"),
    (DType::F16, "f16"),
    (DType::BF16, "bf16"),
    (DType::U32, "u32"),
    (DType::I32, "s32"),
    (DType::U64, "u64"),
    (DType::I64, "s64"),
    (DType::F64, "f64"),
];

/// The two ends of one piece of a copy.
struct Route {
    to: Location,
    from: Location,
    queue: Queue,
}

impl Route {
    fn access(&self, kind: AccessKind, element: u32, count: u32) -> MemoryOp {
        let place = if kind == AccessKind::Load { &self.from } else { &self.to };
        MemoryOp { queue: Some(self.queue), internal: true, ..place.access(kind, element, count) }
    }
}

impl Lowering<'_, '_> {
    pub fn bulk_copy(&mut self) -> Option<()> {
        if self.take("prefetch") {
            self.words.clear();
            return Some(());
        }
        let reduction = if self.take("reduce") { Some(self.take_any(&REDUCTIONS)?) } else { None };
        let queue =
            self.take_one_of(&[("mbarrier::complete_tx::bytes", Queue::Transaction), ("bulk_group", Queue::Bulk)])?;
        let (spaces, is_multicast) = ([self.take_space(), self.take_space()], self.take("multicast::cluster"));
        self.take_order();
        self.take("noftz");
        let (is_tensor, ty) = (self.take("tensor"), self.take_type());
        if is_tensor {
            self.take_any(&["1d", "2d", "3d", "4d", "5d"])?;
            self.take("tile");
        }
        let barrier_at = if is_tensor { 2 } else { 3 };
        let copy = |this: &mut Self, rank: Option<Value>| {
            let mut place = |index: usize, space, is_moved: bool| {
                let place = this.place(this.operand(index)?, space)?;
                let Some(rank) = rank.filter(|_| is_moved) else { return Some(place) };
                let address = this.offset_address(&place)?;
                Some(Location::computed(space, this.in_rank(address, rank)?))
            };
            let barrier =
                if queue == Queue::Transaction { Some(place(barrier_at, Space::Shared, true)?) } else { None };
            let bytes = match (is_tensor, spaces[0], reduction) {
                (true, Space::Shared, None) => {
                    let tile = place(0, Space::Shared, true)?;
                    this.copy_box(Direction::Load, tile, queue, None)
                }
                (true, _, _) => {
                    let (tile, direction) =
                        (place(1, Space::Shared, false)?, reduction.map_or(Direction::Store, |_| Direction::Reduce));
                    this.copy_box(direction, tile, queue, reduction)
                }
                _ => {
                    let route = Route { to: place(0, spaces[0], true)?, from: place(1, spaces[1], false)?, queue };
                    this.copy_span(route, reduction.zip(ty))
                }
            }?;
            barrier.map_or(Some(()), |barrier| this.complete_transaction(&barrier, bytes))
        };
        self.skipped_by_others(|this| match is_multicast {
            true => this.for_each_rank(barrier_at + 1, |this, rank| copy(this, Some(rank))),
            false => copy(this, None),
        })
    }

    /// Runs `body` for each rank whose bit is set in an operand.
    fn for_each_rank(&mut self, operand: usize, body: impl FnOnce(&mut Self, Value) -> Option<()>) -> Option<()> {
        let (mask, rank, zero) = (self.source(operand, Type::B32)?, self.new_row(), self.literal(0));
        let (rank, [one, end]) = (self.narrow(rank), [1, 16].map(|word| self.literal(word)));
        self.copy(&rank[..1], &zero[..1]);
        let start = self.code.len() as u32;
        let bit = self.derive(Operation::ExtractField(Type::B32), &[mask, rank, one])?;
        let is_named = self.test(bit, Relation::EQUAL, one)?;
        self.only_where(is_named, |this| this.skipped_by_others(|this| body(this, rank)))?;
        self.compute(of_words(Integer::Add), rank, &[rank, one])?;
        let more = self.test(rank, Relation::LESS, end)?;
        self.jump_where(more, start)
    }

    fn jump_where(&mut self, predicate: Value, target: u32) -> Option<()> {
        self.only_where(predicate, |this| {
            this.emit(Op::Jump(target), &[], &[]);
            Some(())
        })
    }

    /// A location's address with its offset added.
    pub fn offset_address(&mut self, place: &Location) -> Option<Value> {
        let add = Operation::Integer(Integer::Add, Type::B64);
        if place.offset == 0 { Some(place.base) } else { self.derive_with(add, place.base, place.offset as u64) }
    }

    fn complete_transaction(&mut self, barrier: &Location, bytes: Value) -> Option<()> {
        let counts = [self.literal(0), self.derive(of_words(Integer::Negate), &[bytes])?];
        self.signal(barrier, &[], counts, false, Some(Queue::Transaction))
    }

    fn move_piece(&mut self, route: &Route, element: u32, count: u32) -> Option<()> {
        let words: Vec<Slot> = (0..count).map(|_| self.new_row()).collect();
        self.emit_access(&route.from, route.access(AccessKind::Load, element, count), &words, &[])?;
        self.emit_access(&route.to, route.access(AccessKind::Store, element, count), &[], &words)
    }

    fn reduce_element(&mut self, route: &Route, reduction: &str, ty: Type) -> Option<()> {
        let (loaded, zero) = (self.temporary(), self.literal(0));
        self.emit_access(&route.from, route.access(AccessKind::Load, ty.bytes(), 1), &loaded[..ty.rows()], &[])?;
        let value = if ty.rows() == 2 { loaded } else { self.narrow(loaded[0]) };
        let update = Some(update(reduction, ty, Space::Shared)?);
        let op = MemoryOp { strength: Strength::Atomic, update, ..route.access(AccessKind::Atomic, ty.bytes(), 1) };
        self.emit_access(&route.to, op, &[], [value, zero].as_flattened())
    }

    /// Returns the number of bytes.
    fn copy_span(&mut self, route: Route, reduction: Option<(&str, Type)>) -> Option<Value> {
        let (bytes, done, zero) = (self.source(2, Type::B32)?, self.new_row(), self.literal(0));
        let (done, odd) = (self.narrow(done), self.derive_with(Operation::Logic(Logic::And, Type::B32), bytes, 15)?);
        let is_odd = self.test(zero, Relation::LESS, odd)?;
        self.misuse_where(is_odd, Misuse::BulkSize, &bytes[..1])?;
        self.copy(&done[..1], &zero[..1]);
        let start = self.code.len() as u32;
        let more = self.test(done, Relation::LESS, bytes)?;
        self.only_where(more, |this| {
            let mut advance = |place: Location| {
                let base = this.derive(Operation::Integer(Integer::Add, Type::B64), &[place.base, done])?;
                Some(Location { base, ..place })
            };
            let route = Route { to: advance(route.to)?, from: advance(route.from)?, ..route };
            match reduction {
                Some((reduction, ty)) => this.reduce_element(&route, reduction, ty),
                None => this.move_piece(&route, 4, 4),
            }?;
            let piece = this.literal(reduction.map_or(16, |(_, ty)| ty.bytes().into()));
            this.compute(of_words(Integer::Add), done, &[done, piece])?;
            this.emit(Op::Jump(start), &[], &[]);
            Some(())
        })?;
        Some(bytes)
    }

    /// Returns the number of bytes.
    fn copy_box(
        &mut self,
        direction: Direction,
        tile: Location,
        queue: Queue,
        reduction: Option<&str>,
    ) -> Option<Value> {
        let [bytes, fill] = self.begin_box(direction, &tile)?;
        let (start, results) = (self.code.len() as u32, [(); 5].map(|()| self.new_row()));
        self.emit(Op::Tensor(TensorStep::Next), &results, &[]);
        let [is_whole, piece, address] = [0, 1, 2].map(|index| self.narrow(results[index]));
        let shared = Location { base: address, offset: 0, ..tile };
        let global = Location::computed(Space::Global, [results[3], results[4]]);
        let (to, from) = if direction == Direction::Load { (shared, global) } else { (global, shared) };
        let route = &Route { to, from, queue };
        if direction != Direction::Reduce {
            self.only_where(is_whole, |this| this.move_piece(route, 4, 4))?;
            self.jump_where(is_whole, start)?;
        }
        let mut case = |wanted: Piece, body: &dyn Fn(&mut Self) -> Option<()>| {
            let number = self.literal(wanted.number().into());
            let is_wanted = self.test(piece, Relation::EQUAL, number)?;
            self.only_where(is_wanted, body)?;
            self.jump_where(is_wanted, start)
        };
        if let Some(reduction) = reduction {
            for (dtype, name) in REDUCED_TYPES {
                let ty = Type::named(name)?;
                if update(reduction, ty, Space::Shared).is_some() {
                    case(Piece::Element(dtype), &|this| this.reduce_element(route, reduction, ty))?;
                }
            }
            let end = self.literal(Piece::End.number().into());
            let is_left = self.test(end, Relation::LESS, piece)?;
            return self.misuse_where(is_left, Misuse::ReducedType, &[]).map(|()| bytes);
        }
        case(Piece::Byte, &|this| this.move_piece(route, 1, 1))?;
        if direction == Direction::Load {
            let store = |element, count| route.access(AccessKind::Store, element, count);
            case(Piece::Blank, &|this| this.emit_access(&route.to, store(4, 4), &[], &[fill[0]; 4]))?;
            case(Piece::BlankByte, &|this| {
                let place = this.derive_with(Operation::Logic(Logic::And, Type::B32), address, 1)?;
                let byte = this.derive(Operation::Permute(None), &[fill, fill, place])?;
                this.emit_access(&route.to, store(1, 1), &[], &byte[..1])
            })?;
            case(Piece::Rounded, &|this| {
                let (word, to, mode) = (this.new_row(), Type::named("tf32")?, Mode::plain(Format::TF32));
                this.emit_access(&route.from, route.access(AccessKind::Load, 4, 1), &[word], &[])?;
                let word = this.narrow(word);
                let rounded =
                    this.derive(Operation::BetweenFloats { to, from: Type::F32, mode, whole: None }, &[word])?;
                this.emit_access(&route.to, store(4, 1), &[], &rounded[..1])
            })?;
        }
        Some(bytes)
    }

    /// Reads the tensor map. Returns the bytes in a box, and the word that stands for elements outside the tensor.
    fn begin_box(&mut self, direction: Direction, tile: &Location) -> Option<[Value; 2]> {
        let (map, coordinates) = self.instruction().operands.iter().find_map(Operand::as_tensor_box)?;
        let map =
            Location { internal: true, ..self.place(&Operand::Address(Box::new(map.clone()), 0), Space::Generic)? };
        let mut sources = vec![map.base[1], self.offset_address(tile)?[0]];
        for offset in (0..4 * TensorStep::MAP_WORDS as i64).step_by(16) {
            let (part, words) = (Location { offset, ..map.clone() }, [(); 4].map(|()| self.new_row()));
            self.emit_access(&part, part.access(AccessKind::Load, 4, 4), &words, &[])?;
            sources.extend(words);
        }
        for coordinate in coordinates {
            sources.push(self.read(coordinate, Type::B32)?[0]);
        }
        let results = [(); 2].map(|()| self.new_row());
        self.emit(Op::Tensor(TensorStep::Begin(direction)), &results, &sources);
        Some(results.map(|row| self.narrow(row)))
    }

    /// `st.async` and `red.async`, which count their bytes at an `mbarrier`.
    pub fn store_async(&mut self, reduces: bool) -> Option<()> {
        self.take_any(&["mbarrier::complete_tx::bytes"])?;
        let (space, _, count, ty) = (self.take_space(), self.take_order(), self.take_vector(), self.take_type()?);
        let values = self.operand(1)?.elements().iter().map(|operand| self.read(operand, ty));
        let values = values.collect::<Option<Vec<Value>>>().filter(|values| values.len() == count as usize)?;
        let (to, barrier) = (self.place(self.operand(0)?, space)?, self.place(self.operand(2)?, space)?);
        let op = |kind| MemoryOp { queue: Some(Queue::Transaction), ..to.access(kind, ty.bytes(), count) };
        if reduces {
            let (update, zero) = (Some(update(self.take_any(&REDUCTIONS)?, ty, Space::Shared)?), self.literal(0));
            let op = MemoryOp { strength: Strength::Atomic, update, ..op(AccessKind::Atomic) };
            self.emit_access(&to, op, &[], [values[0], zero].as_flattened())?;
        } else {
            let data: Vec<Slot> = values.iter().flat_map(|value| value[..ty.rows()].to_vec()).collect();
            self.emit_access(&to, op(AccessKind::Store), &[], &data)?;
        }
        let bytes = self.literal((ty.bytes() * count).into());
        self.complete_transaction(&barrier, bytes)
    }
}
