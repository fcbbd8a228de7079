"""Everything that is built once for each instruction set."""

from cpython.pycapsule cimport PyCapsule_New
from libc.stdlib cimport calloc

from algorithms.copies cimport count_earlier_copies
from algorithms.duel cimport repays_duels
from algorithms.expansion cimport find_origin
from algorithms.intake cimport take_in
from algorithms.kmeans_blocks cimport assign_blocks, copy_slot_labels
from algorithms.kmeans_direct cimport label_by_measuring
from algorithms.kmeans_screen cimport assign_records, move_centres
from algorithms.kmeans_seeding cimport try_seeds
from algorithms.kmeans_sums cimport enter_moves, sum_errors, sum_masses, write_mean
from algorithms.pairwise cimport fill_block
from algorithms.panels cimport find_error_ratio, floats_per_panel, record_bytes, store_panels
from algorithms.scan cimport search_scan
from algorithms.selection cimport search_selection
from algorithms.tree_bounds cimport fill_leaves, fill_radii, fill_upper_levels, reach_from_centres
from algorithms.tree_search cimport locate_in_tree, search_tree
from algorithms.tree_split cimport sketch_rows, split_slots
from boundary.table cimport Kernels
from kernels.answers cimport write_distances, write_nearest
from kernels.collector cimport merge
from kernels.frame cimport find_frame, write_images_of
from kernels.margins cimport fill_place
from kernels.points cimport read_points, store_point_records
from kernels.tile cimport PANEL_ROWS
from platform.simd cimport ROW_CODE_OFFSET, SUMS_IN_HALVES


cdef inline object export_kernels():
    cdef Kernels* table = <Kernels*>calloc(1, sizeof(Kernels))  # lives as long as the process
    if table == NULL:
        raise MemoryError
    table.panel_rows = PANEL_ROWS
    table.code_offset = ROW_CODE_OFFSET
    table.sums_in_halves = SUMS_IN_HALVES
    table.take_in = take_in
    table.count_earlier_copies = count_earlier_copies
    table.find_frame = find_frame
    table.find_error_ratio = find_error_ratio
    table.floats_per_panel = floats_per_panel
    table.record_bytes = record_bytes
    table.store_panels = store_panels
    table.repays_duels = repays_duels
    table.search_scan = search_scan
    table.search_selection = search_selection
    table.write_images_of = write_images_of
    table.sketch_rows = sketch_rows
    table.split_slots = split_slots
    table.fill_leaves = fill_leaves
    table.fill_upper_levels = fill_upper_levels
    table.reach_from_centres = reach_from_centres
    table.fill_radii = fill_radii
    table.search_tree = search_tree
    table.locate_in_tree = locate_in_tree
    table.blank_searcher.merge = merge
    table.blank_searcher.write_nearest = write_nearest
    table.blank_searcher.write_distances = write_distances
    table.find_origin = find_origin
    table.fill_block = fill_block
    table.read_points = read_points
    table.store_point_records = store_point_records
    table.fill_place = fill_place
    table.move_centres = move_centres
    table.label_by_measuring = label_by_measuring
    table.assign_blocks = assign_blocks
    table.copy_slot_labels = copy_slot_labels
    table.assign_records = assign_records
    table.enter_moves = enter_moves
    table.write_mean = write_mean
    table.sum_errors = sum_errors
    table.try_seeds = try_seeds
    table.sum_masses = sum_masses
    return PyCapsule_New(table, "nearwise.Kernels", NULL)
